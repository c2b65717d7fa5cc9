"""What `import orientprobe` offers. docs/python.md describes it."""
