# Round numbers like those of a 12-bit sensor with small pixels. It describes no real camera.
format_version: 1
name: generic
quality: illustrative
gain_dn_per_e: 0.4
read_noise_dn: 1.4
black_dn: 256
white_dn: 4095
max_gain_dn_per_e: 25.6
