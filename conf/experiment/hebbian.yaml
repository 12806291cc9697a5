# @package _global_
defaults:
  - override /env: pairing
  - override /agent: iso

description: Hebb, ISO, ICO and ISO3. Which weights hold still once the pairing stops?
seeds: 1 # nothing here is random
episodes: 1100

conditions:
  Hebb: [agent=hebb]
  ISO without midpoint: [agent=iso, agent.midpoint=false]
  ISO: [agent=iso]
  ICO: [agent=ico]
  ISO3: [agent=iso3]
  ISO3 with a late gate: [agent=iso3, env.relevance=4]

tuned:
  env:
    pairing: {pairings: 100}

measures: [hebbian.drift]
objective: {measure: drift, direction: minimize}
figures: [hebbian.stability]
