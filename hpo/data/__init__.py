"""Files and arrays in, one `Dataset` with fixed splits out."""
