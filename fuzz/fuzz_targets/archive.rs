#![no_main]

use dsm_fuzz::disk;

dsm_fuzz::target!(disk::archive_seeds, disk::archive);
