#![no_main]

use dsm_fuzz::languages;

dsm_fuzz::target!(languages::swrl_seeds, languages::swrl);
