"""The content-addressed store. docs/store.md describes its layout and its promises."""
