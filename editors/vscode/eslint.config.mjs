import js from "@eslint/js";

// The type checker knows the globals.
export default [js.configs.recommended, { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } }];
