#![no_main]

use dsm_fuzz::languages;

dsm_fuzz::target!(languages::scep_seeds, languages::scep);
