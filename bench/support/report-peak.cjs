// Loaded before a contender, so that it says on stderr how much memory it needed.
process.on('exit', () => require('node:fs').writeSync(2, `peak-kb ${process.resourceUsage().maxRSS}\n`));
