"""The ways in which the store fails, one class for each remedy."""


class StoreError(Exception):
    """The store cannot be used. The message says why, and what to do."""


class FileGone(StoreError):
    """A stored file has expired, or is lost or damaged. Trying again will not help."""


class FilesUnavailable(StoreError):
    """The folder or the S3 service has failed. Nothing is lost, and a later try may work."""
