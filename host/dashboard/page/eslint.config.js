import js from "@eslint/js";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

export default [
  { ignores: ["vendor"] },
  js.configs.recommended,
  {
    rules: {
      // The type checker knows the globals.
      "no-undef": "off",
      "no-restricted-properties": ["error", ...markup.map((property) => ({ property, message: "Data stays text." }))],
      eqeqeq: "error",
      "prefer-const": "error",
    },
  },
];
