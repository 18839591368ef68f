"""The exception with which a figure, table or panel opts out of the report."""


class UnsupportedPanelError(Exception):
    """The evaluation lacks what a panel needs. The report lists the message as the reason for omitting it."""
