"""Makes `mini`, a small trained model of DeepSeek V4's architecture, and its drafter. See docs/mini.md."""
