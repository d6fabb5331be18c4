#![no_main]

use dsm_fuzz::languages;

dsm_fuzz::target!(languages::dura_seeds, languages::dura);
