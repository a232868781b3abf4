import js from "@eslint/js";

const WRITES_MARKUP = "/^(innerHTML|outerHTML|insertAdjacentHTML|setHTMLUnsafe|srcdoc)$/";

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's and Node's names, and those that the page's files share.
      "no-undef": "off",
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    files: ["src/**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      "no-unused-vars": ["error", { vars: "local" }],
      "no-restricted-syntax": ["error", { selector: `Identifier[name=${WRITES_MARKUP}]`, message: "Text stays text." }],
    },
  },
];
