image: "host"
limits: memroy: "4g"
