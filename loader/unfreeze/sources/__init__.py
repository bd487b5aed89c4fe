"""An address becomes bytes."""
