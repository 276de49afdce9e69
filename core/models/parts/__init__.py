"""Parts of a model: loose pieces that its examples share, and attachments that only some have."""
