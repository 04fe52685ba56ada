"""What the site adds to Sphinx and MyST-NB, so that its pages can stay plain Markdown and plain notebooks."""
