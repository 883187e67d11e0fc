tidemill_part(cluster tidemill_model found::zmq)
