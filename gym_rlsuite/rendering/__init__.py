"""Pictures and windows, drawn with pygame. Nothing here is imported until an env is drawn."""
