#![no_main]

use dsm_fuzz::disk;

dsm_fuzz::target!(disk::records_seeds, disk::records);
