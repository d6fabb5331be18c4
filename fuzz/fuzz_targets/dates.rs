#![no_main]

use dsm_fuzz::formats;

dsm_fuzz::target!(formats::dates_seeds, formats::dates);
