"""The one network for any mix of re-scans."""
