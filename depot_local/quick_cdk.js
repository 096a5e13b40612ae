// Preloaded into the cdk command. Parsing its 16 MB bundle is a large part of a run, so V8's compiled form is kept.
// Node 22 could do that itself with NODE_COMPILE_CACHE, but Node 20 cannot.
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const vm = require("node:vm");

const compile = Module.prototype._compile;

// Source maps only make stack traces prettier, and looking for one means scanning the whole bundle.
process.setSourceMapsEnabled = () => {};

Module.prototype._compile = function (source, filename, ...rest) {
  if (!filename.endsWith(path.join("aws-cdk", "lib", "index.js"))) {
    return compile.call(this, source, filename, ...rest);
  }
  const { size, mtimeMs } = fs.statSync(filename);
  const cache = path.join(process.env.RIG_COMPILE_CACHE, `cdk-${process.version}-${size}-${mtimeMs}`);
  const cachedData = fs.existsSync(cache) ? fs.readFileSync(cache) : undefined;
  const importModuleDynamically = vm.constants?.USE_MAIN_CONTEXT_DEFAULT_LOADER;
  const script = new vm.Script(Module.wrap(source), { filename, cachedData, importModuleDynamically });
  if (!cachedData || script.cachedDataRejected) {
    // Written at exit, so that it also holds the functions that were compiled on first use.
    process.once("exit", () => {
      fs.writeFileSync(`${cache}.${process.pid}`, script.createCachedData());
      fs.renameSync(`${cache}.${process.pid}`, cache);
    });
  }
  const scope = [this.exports, Module.createRequire(filename), this, filename, path.dirname(filename)];
  return script.runInThisContext().apply(this.exports, scope);
};
