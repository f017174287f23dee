"""The pip post-install hook. See docs/hook.md."""
