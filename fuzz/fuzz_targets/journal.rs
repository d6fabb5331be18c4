#![no_main]

use dsm_fuzz::disk;

dsm_fuzz::target!(disk::journal_seeds, disk::journal);
