#![no_main]

use dsm_fuzz::formats;

dsm_fuzz::target!(formats::senml_seeds, formats::senml);
