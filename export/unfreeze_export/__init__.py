"""Export models as web-ready artifacts."""
