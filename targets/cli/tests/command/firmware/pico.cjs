// Boots an RP2040 from its ROM, and prints what its USB port and its first UART send.
// Usage: node pico.cjs FOLDER FLASH.bin LAST     FOLDER is that of scripts/setup-pico.
// It ends with 0 after a line that holds LAST, and with 1 after 20 seconds of the chip's time.
const { readFileSync } = require("node:fs");
const [folder, flash, last] = process.argv.slice(2);
const { BasePeripheral, ConsoleLogger, LogLevel, Simulator, USBCDC } = require(`${folder}/node_modules/rp2040js`);

const { rp2040: chip, clock } = new Simulator();
chip.logger = new ConsoleLogger(LogLevel.Error);
chip.loadBootrom(Uint32Array.from(readFileSync(`${folder}/bootrom.txt`, "ascii").trim().split("\n"), Number));
chip.flash.set(readFileSync(flash));

// The emulator has the flash only as memory. The ROM reads the bootloader's second stage over SPI.
const [SSI, QSPI_PINS, RECEIVED_COUNT, DATA, SELECT_CONTROL, READ] = [0x18000, 0x40018, 0x24, 0x60, 0x0c, 0x03];
const ssi = chip.peripherals[SSI];
let [sent, replies] = [[], []];
chip.peripherals[SSI] = new (class extends BasePeripheral {
  readUint32(offset) {
    if (offset === RECEIVED_COUNT) return replies.length;
    return offset === DATA ? (replies.shift() ?? 0) : ssi.readUint32(offset);
  }
  writeUint32(offset, value) {
    if (offset !== DATA) return ssi.writeUint32(offset, value);
    const index = sent.push(value) - 5;
    replies.push(sent[0] === READ && index >= 0 ? chip.flash[(sent[1] << 16) + (sent[2] << 8) + sent[3] + index] : 0);
  }
})(chip, "SSI");
chip.peripherals[QSPI_PINS].readUint32 = () => 0;
chip.peripherals[QSPI_PINS].writeUint32 = (offset) => {
  if (offset === SELECT_CONTROL) sent = [];
};
// A register that the emulator lacks reads as all ones, which here would ask the ROM to halt for a debugger.
const RESET_CAUSE = 0x40064;
chip.peripherals[RESET_CAUSE].readUint32 = () => 0;
// Nobody holds BOOTSEL, which pulls the flash's select line low.
Object.defineProperty(chip.qspi[1], "inputValue", { value: true });

let line = "";
function print(byte) {
  line += String.fromCharCode(byte);
  if (!line.endsWith("\n")) return;
  console.log(line.trimEnd());
  if (line.includes(last)) process.exit(0);
  line = "";
}
chip.uart[0].onByte = print;
const terminal = new USBCDC(chip.usbCtrl);
terminal.onSerialData = (bytes) => bytes.forEach(print);
// The emulator's terminal sends DTR to the device. The standard has it go to the interface.
terminal.cdcSetControlLineState = () => {
  chip.usbCtrl.sendSetupPacket(Uint8Array.of(0x21, 0x22, 3, 0, 0, 0, 0, 0));
  terminal.initialized = true;
};

while (clock.nanos < 20e9) {
  clock.tick(chip.core.waiting ? clock.nanosToNextAlarm || 1e6 : chip.core.executeInstruction() * 8);
}
console.error(`${line}\nthe core is at 0x${chip.core.PC.toString(16)}`);
process.exit(1);
