#![no_main]

use dsm_fuzz::formats;

dsm_fuzz::target!(formats::json_seeds, formats::json);
