"""The functions for documents that do not cluster them."""
