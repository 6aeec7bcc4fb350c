<?xml version="1.0" encoding="UTF-8"?>
<pmc-articleset>
  <article xml:lang="en">
    <front><article-meta>
      <article-id pub-id-type="publisher-id">general-01</article-id>
      <title-group><article-title>How bread is made</article-title></title-group>
    </article-meta></front>
    <body><p>Bread is made from flour, water, salt and yeast. The baker mixes them into a soft dough and leaves it to rise in a warm place. During this time the yeast turns sugar into gas, which makes the dough larger and lighter. The dough is then shaped and baked in a hot oven for about an hour. Different countries prefer different kinds of bread, and many families have their own way of making it. Most people agree that it tastes best on the first day, although old bread can still be used for toast or soup.</p></body>
  </article>
  <article xml:lang="en">
    <front><article-meta>
      <article-id pub-id-type="publisher-id">general-02</article-id>
      <title-group><article-title>Rivers and the towns beside them</article-title></title-group>
    </article-meta></front>
    <body><p>Many towns were built beside rivers, because people needed water for drinking, washing and growing food. Boats could carry heavy goods more cheaply than horses, so markets developed where roads met the water. A river also brings problems. After several days of rain its level may increase quickly, and low streets can be flooded within hours. Engineers have therefore changed the course of some rivers and raised their banks. Recent studies suggest that open fields protect a town better than high walls do.</p></body>
  </article>
  <article xml:lang="en">
    <front><article-meta>
      <article-id pub-id-type="publisher-id">general-03</article-id>
      <title-group><article-title>The history of the bicycle</article-title></title-group>
    </article-meta></front>
    <body><p>The first bicycles had no pedals, and their riders pushed against the ground with both feet. Later models had a very large front wheel, which made them fast but difficult to control. The modern design, with two equal wheels and a chain, appeared near the end of the nineteenth century. It was safer and cost less, so workers could live farther from their factories. Today the number of cyclists is rising again, especially in cities where traffic is slow and parking is expensive.</p></body>
  </article>
  <article xml:lang="en">
    <front><article-meta>
      <article-id pub-id-type="publisher-id">general-04</article-id>
      <title-group><article-title>Why the weather changes</article-title></title-group>
    </article-meta></front>
    <body><p>The sun does not heat every part of the earth equally. Warm air rises, cooler air moves in below it, and we feel this movement as wind. When wet air becomes cold, it forms clouds that may produce rain or snow. Scientists measure temperature and pressure at thousands of stations, then compare the results with earlier records. Their reports are usually correct for two or three days. Beyond one week, a small error can have a large effect, and no method gives a certain answer.</p></body>
  </article>
  <article xml:lang="en">
    <front><article-meta>
      <article-id pub-id-type="publisher-id">general-05</article-id>
      <title-group><article-title>Learning a second language</article-title></title-group>
    </article-meta></front>
    <body><p>Young children learn to speak without lessons, simply by listening to their parents and friends. Adults often need more help, but they understand rules faster and already know how to study. Teachers recommend short, regular practice instead of long sessions once a month. Reading simple stories is useful, since common words appear again and again. Students who ask questions and are not afraid of mistakes generally improve sooner than those who wait until they feel ready.</p></body>
  </article>
  <article xml:lang="en">
    <front><article-meta>
      <article-id pub-id-type="publisher-id">general-06</article-id>
      <title-group><article-title>What a public library does</article-title></title-group>
    </article-meta></front>
    <body><p>A public library lends books to anyone who lives in the area, and most of its services are free. Visitors can also read newspapers, use a computer or find a quiet table for their homework. The staff answer questions, order new titles and organize events for local groups. Some buildings stay open late in the evening, while smaller ones close after lunch. Although much information is now available at home, people still value a shared room where nothing has to be bought.</p></body>
  </article>
  <article xml:lang="en">
    <front><article-meta>
      <article-id pub-id-type="publisher-id">general-07</article-id>
      <title-group><article-title>Keeping a small garden</article-title></title-group>
    </article-meta></front>
    <body><p>A garden does not require much space. Beans, tomatoes and herbs all grow well in pots, provided that they receive enough light. Seeds should be planted in spring, when the risk of frost has passed. The soil must be kept damp, but too much water will damage the roots. Yellow leaves are often the first sign that something is wrong. With a little care each morning, even a beginner can expect fresh vegetables throughout the summer and into the autumn.</p></body>
  </article>
  <article xml:lang="en">
    <front><article-meta>
      <article-id pub-id-type="publisher-id">general-08</article-id>
      <title-group><article-title>The rules of team games</article-title></title-group>
    </article-meta></front>
    <body><p>Every team game needs rules that both sides accept before they begin. These describe the size of the field, the length of the match and the actions that are not allowed. A referee follows the play and decides what happened whenever there is doubt. Rules are sometimes changed to reduce injuries or to make the game more interesting to watch. Players may complain at first, yet after a season or two few of them remember that it was ever different.</p></body>
  </article>
</pmc-articleset>
