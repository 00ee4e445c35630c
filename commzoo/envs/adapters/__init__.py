"""The interfaces of other libraries, each a thin layer on the batch."""
