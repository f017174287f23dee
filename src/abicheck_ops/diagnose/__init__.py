"""Says what is wrong, as data. The words are in report/."""
