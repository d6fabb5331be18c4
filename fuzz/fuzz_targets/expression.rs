#![no_main]

use dsm_fuzz::expressions;

dsm_fuzz::target!(expressions::seeds, expressions::expression);
