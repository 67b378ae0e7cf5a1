"""Earlier results: importing old runs, and continuing an edited sweep."""
