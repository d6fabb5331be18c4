#![no_main]

use dsm_fuzz::formats;

dsm_fuzz::target!(formats::csv_seeds, formats::csv);
