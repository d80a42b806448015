"""Topic models and other clusterings of documents."""
