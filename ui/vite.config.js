import { defineConfig } from "vite";

// Airflow's UI shares these as globals. Using its copies gives the pages its theme and its router.
const globals = {
  react: "React",
  "react-dom": "ReactDOM",
  "react/jsx-runtime": "ReactJSXRuntime",
  "react-router-dom": "ReactRouterDOM",
  "@chakra-ui/react": "ChakraUI",
};

export default defineConfig({
  define: { "process.env.NODE_ENV": JSON.stringify("production") },
  build: {
    outDir: "../plugins/aftershock/web/static",
    emptyOutDir: true,
    license: { fileName: "LICENSES.md" },
    lib: { entry: "src/main.tsx", formats: ["iife"], name: "AftershockBundle", fileName: () => "aftershock.js" },
    rolldownOptions: { external: Object.keys(globals), output: { globals }, checks: { moduleLevelDirective: false } },
  },
});
