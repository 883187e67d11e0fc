tidemill_part(emulator tidemill_net)
