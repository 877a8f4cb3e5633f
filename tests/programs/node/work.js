// Computes, sorts and allocates until it is killed, or for as many seconds as its argument says.
let total = 0;

// The compiler inlines this function.
function mix(value) {
  for (let round = 0; round < 4; round++) value = (value * 7919) % 10007;
  return value;
}

function crunch() {
  for (let step = 0; step < 50_000; step++) {
    total = (total + mix(step)) % 1000;
  }
}

function order() {
  const values = Array.from({ length: 5000 }, (_, index) => (index * 7919) % 10007);
  values.sort((one, other) => one - other);
}

function allocate() {
  const names = new Map();
  for (let index = 0; index < 5000; index++) {
    names.set(`name ${index}`, { index });
  }
  total += names.size;
}

function main(seconds) {
  console.log("ready");
  for (const end = Date.now() + seconds * 1000; Date.now() < end; ) {
    crunch();
    order();
    allocate();
  }
}

main(Number(process.argv[2] ?? Infinity));
