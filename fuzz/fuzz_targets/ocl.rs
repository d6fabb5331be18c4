#![no_main]

use dsm_fuzz::languages;

dsm_fuzz::target!(languages::ocl_seeds, languages::ocl);
