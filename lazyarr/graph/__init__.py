"""What has been recorded: immutable nodes, strided layouts, and fingerprints of pending graphs."""
