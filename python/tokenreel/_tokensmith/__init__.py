"""TokenSmith's API, over tokenreel's orders."""

from tokenreel._tokensmith.manager import DatasetManager

__all__ = ["DatasetManager"]
