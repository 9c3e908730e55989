"""Models on transformers. Every module here but `pinning` imports torch."""
