"""What people read after a run: results.json, the closing summary and the HTML page."""
