#![no_main]

use dsm_fuzz::languages;

dsm_fuzz::target!(languages::mdsl_seeds, languages::mdsl);
