#![no_main]

use dsm_fuzz::disk;

dsm_fuzz::target!(disk::checkpoint_seeds, disk::checkpoint);
