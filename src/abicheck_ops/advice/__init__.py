"""Says what to do about the findings, as data. The words are in report/."""
