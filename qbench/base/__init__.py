"""What every layer uses: errors, documents, storage tags, disk, threads and devices."""
