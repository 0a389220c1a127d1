"""What the formats' readers are made of: text, JSON, zips and MATLAB files, all checked."""
