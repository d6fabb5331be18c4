#![no_main]

use dsm_fuzz::disk;

dsm_fuzz::target!(disk::backlog_seeds, disk::backlog);
