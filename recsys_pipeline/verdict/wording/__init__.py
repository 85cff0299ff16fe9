"""Every sentence of the verdict."""
