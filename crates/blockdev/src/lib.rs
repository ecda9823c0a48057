//! Linux block devices: scan, probe, watch and wipe.
